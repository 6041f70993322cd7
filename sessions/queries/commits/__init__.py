"""What shipped: commits, pull requests, blame and changes, and the prompts behind them."""
