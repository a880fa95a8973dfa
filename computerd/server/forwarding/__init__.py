"""In a cluster, any daemon takes any client, and each call is carried out where its workspace is."""
