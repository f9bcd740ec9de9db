"""Which files a call reads and writes, and how none of them is ever lost."""
