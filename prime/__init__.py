"""The trusted host: command line, settings, supervision, sandbox, scheduler and oversight."""
