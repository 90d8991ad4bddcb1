"""Confining a process: namespaces, an allow-list root, no privileges, Landlock and seccomp."""
