"""Where the stand-ins' links, socket and files are."""


def tools_folder(run_dir: str) -> str:
    return f"{run_dir}/tools"
