"""What `lanecrypt bench` runs: the cases, their data, their references and peers, and the clocks."""
