"""Prime's side of `zoo acp`: the desk that an editor holds, and one turn of talk at it."""
