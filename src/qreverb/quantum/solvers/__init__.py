"""Ways to evolve a quantum state through the holds of its inputs."""
