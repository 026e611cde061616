"""Every option, declared once. Flags, Python keywords and Nipype traits are made from these."""
