"""Offers the model as a capability. The soul writes the conversation; Prime picks the endpoint, key and limits."""
