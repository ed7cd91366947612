"""The data, rivals and protocols that several studies share."""
