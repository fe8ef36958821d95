"""Forward solvers: policies that earn reward under a cost."""
