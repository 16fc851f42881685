"""The inputs of a row program, and its reductions over a sample's classes."""

from losskit._expr.extras import weighted
from losskit._expr.graph import Expr, Level, Operand, apply, is_constant, leaf, level_of
from losskit._expr.program import option
from losskit.ops import where

# The number of classes, over all processes that share them.
CLASSES = option("classes")
CLASS_INDEX = leaf("input", "class_index", Level.CLASS)
IS_LABEL = leaf("is_label", "is_label", Level.CLASS)
# What a formula gets as its target if the caller gave class indices.
ONE_HOT = where(IS_LABEL, 1.0, 0.0)
# Unchecked predictions, for programs that are no loss.
PREDICTION = leaf("input", "prediction", Level.CLASS)


def row_sum(terms: Operand) -> Expr:
    if level_of(terms) == Level.CLASS:
        return apply("sum", terms)
    return weighted(terms, 1.0 if is_constant(terms, 0) else CLASSES)


def row_max(terms: Expr) -> Expr:
    """It may pass over a NaN."""
    return apply("max", terms)


def at_label(terms: Operand) -> Expr:
    """The term of the sample's labelled class."""
    return apply("at_label", terms) if level_of(terms) == Level.CLASS else weighted(1.0, terms)


def expectation(target: Expr, terms: Operand) -> Expr:
    """sum(target * terms), in which a target of 0 adds nothing."""
    return at_label(terms) if target is ONE_HOT else row_sum(weighted(target, terms))
