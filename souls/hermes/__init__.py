"""The only importer of Hermes. Set HERMES_HOME before importing any module here."""
