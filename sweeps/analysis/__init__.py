"""From runs to scores, figures, verdicts and comparisons."""
