from metaclean.cli import console

if __name__ == "__main__":
    console()
