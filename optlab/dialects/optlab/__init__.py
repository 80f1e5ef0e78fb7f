"""optlab's own names. They follow PyTorch where it has the rule, and otherwise the paper."""
