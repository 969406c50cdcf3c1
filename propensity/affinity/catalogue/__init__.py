"""One model of who buys what next, learnt from every product of a log."""
