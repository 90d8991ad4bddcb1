"""The operator's hand on grants, approvals and the audit log."""
