"""Records each change that a soul makes to a granted folder, so that the operator can read it and take it back."""
