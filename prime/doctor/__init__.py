"""`zoo doctor`. Each check says what it found, and for a fault, the fix."""
