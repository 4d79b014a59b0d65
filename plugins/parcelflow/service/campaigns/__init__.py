"""Questions about transformations, and the operator's moves on them."""
