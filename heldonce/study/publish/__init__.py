"""Results, their reports, MLflow and the gates."""
