/* How long an idle worker spins after a run, before it sleeps. */
#pragma once

/* Returns the time that held before. */
double primdnn_set_spin_time(double seconds);
