"""Prime's side of the chat platforms: the line to each adapter, and the talk with paired senders."""
