"""`vectors` and `trial`: inputs that show the bugs of a kernel, and running a program on them."""
