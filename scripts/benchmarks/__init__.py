"""What scripts/benchmark does: `measure` runs the programs on Coxa and on one of the `peers`, `callgrind`
reads instruction counts, and `report` holds the goals and prints the tables."""

# For each operation, its figures by name: "ns", "instructions", "ioctls" and so on.
Figures = dict[str, dict[str, float]]
