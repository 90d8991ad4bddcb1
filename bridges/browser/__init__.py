"""Lets a soul drive a Chromium, which runs in a sandbox and reaches only the hosts of the soul's `network` grant."""
