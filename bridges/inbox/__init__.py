"""The inbox: what souls tell the operator, the questions that they ask, and the results of jobs."""
