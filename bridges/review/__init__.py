"""Has a helper review a soul's runs, and propose lessons and memories."""
