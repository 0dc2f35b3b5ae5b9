"""numbered_tar.py FOLDERS: writes a tar of that many directories of tiny files to stdout. Each file holds its own path."""

import io
import sys
import tarfile

FILES_PER_FOLDER = 1000


def folder_name(number: int) -> str:
    """The digits of every name have one sum, so the headers of one directory serve all, checksums included."""
    return f"{number:05}-{99999 - number:05}"


def path_of(number: int) -> str:
    return f"{folder_name(number // FILES_PER_FOLDER)}/sample-{number % FILES_PER_FOLDER:03}.bin"


def first_folder() -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for number in range(FILES_PER_FOLDER):
            member = tarfile.TarInfo(path_of(number))
            member.size = len(member.name)
            archive.addfile(member, io.BytesIO(member.name.encode()))
        return stream.getvalue()


def main(folders: int) -> None:
    template = first_folder()
    for number in range(folders):
        sys.stdout.buffer.write(template.replace(folder_name(0).encode(), folder_name(number).encode()))
    sys.stdout.buffer.write(bytes(2 * tarfile.BLOCKSIZE))


if __name__ == "__main__":
    main(int(sys.argv[1]))
