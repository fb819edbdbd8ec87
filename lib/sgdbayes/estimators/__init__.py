"""What can be learned by running SGD and keeping something other than its position."""
