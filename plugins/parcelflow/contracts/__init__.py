"""What a feeder, packer, action, backend and catalogue must do, and what each is given."""
