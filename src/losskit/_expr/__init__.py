"""Formulas as graphs: trace one, differentiate it, and lower it for a back end."""
