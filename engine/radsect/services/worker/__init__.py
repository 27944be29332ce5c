"""`radsect run`: Kafka to Kafka, exactly once."""
