//! Every threshold at which the runtime changes its way of doing something, with the reason for it.
