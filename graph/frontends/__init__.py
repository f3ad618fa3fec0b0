"""Each front end spells a model as a `Graph`, and knows nothing of layouts or fusion."""
