"""The steps of a study, as a plain library. `tasks` wraps them for Prefect."""
