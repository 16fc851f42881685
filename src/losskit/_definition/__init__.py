"""What a loss is: a formula with options and domains, from which every program is derived."""
