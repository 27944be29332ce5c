"""The sample reports and the example service that `radsect demo` uses."""
