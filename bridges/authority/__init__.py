"""Grants, the gate that every call passes, approvals, credentials and the audit log."""
