"""The methods that the loop runs: each is a start and a step."""
