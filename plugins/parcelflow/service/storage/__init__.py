"""Questions about storage elements, and the operator's moves on them."""
