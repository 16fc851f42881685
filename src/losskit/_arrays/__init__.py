"""Run programs in a framework's own operators, which the framework then differentiates."""
