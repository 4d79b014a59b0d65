"""The catalogues that ship with parcelflow. Each records where the copies of files are."""
