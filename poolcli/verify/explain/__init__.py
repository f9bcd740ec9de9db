"""`explain`: finding the pooling that turned one array into another."""
