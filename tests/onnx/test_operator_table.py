from tests.tools.operator_table import PAGE, page


def test_the_docs_list_the_native_operators():
    assert PAGE.read_text() == page(), "run python -m tests.tools.operator_table"
