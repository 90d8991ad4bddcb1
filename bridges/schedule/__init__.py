"""Jobs: prompts that run at a time or on a schedule, whether zoo.toml names them or a soul has set them."""
