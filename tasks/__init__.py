"""The steps of a study as Prefect tasks: each gets a name, retries and perhaps an artifact."""
