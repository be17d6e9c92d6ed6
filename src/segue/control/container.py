"""MCAP files (https://mcap.dev/spec), written and read a chunk at a time.

The `mcap` package lays out every record but the messages. Its own writer keeps the index in memory
until the end, and its reader makes a dozen calls for each message.
"""

import io
import struct
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.opcode import Opcode
from mcap.stream_reader import CRCValidationError, get_chunk_data_stream

from segue.core.errors import FormatError

MAGIC = b"\x89MCAP0\r\n"
CHUNK_BYTES = 2**18
LARGEST_RECORD = 2**28

_RECORD = struct.Struct("<BQ")  # opcode and length
_MESSAGE = struct.Struct("<BQHIQQ")  # then channel, sequence, log time and publish time
_CHUNK = struct.Struct("<BQQQQIIQ")  # then two times, size, checksum, no compression, and size
_IS_MESSAGE, _FIELDS = int(Opcode.MESSAGE), _MESSAGE.size - _RECORD.size


def _encoded(*each: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in each:
        record.write(builder)
    return bytes(builder.end())


class Writer:
    """Writes JSON messages in uncompressed chunks, each with its checksum and index.

    The list of chunks, which ends the file, waits in a temporary file in `scratch`.
    """

    def __init__(self, file: IO[bytes], scratch: str, name: str, metadata: dict[str, str]) -> None:
        self._file, self._offset, self._crc = file, 0, 0
        self._put(MAGIC + _encoded(records.Header("", "segue")))
        about = _encoded(records.Metadata(name, metadata))
        self._about = records.MetadataIndex(self._offset, len(about), name)
        self._put(about)
        self._schemas: list[records.Schema] = []
        self._channels: list[records.Channel] = []
        self._chunk = bytearray()
        self._places: dict[int, list[int]] = defaultdict(list)  # time, offset, time, offset, …
        self._index = tempfile.SpooledTemporaryFile(CHUNK_BYTES, dir=scratch)  # noqa: SIM115
        self._counts: Counter[int] = Counter()
        self._chunks, self._first_ns, self._last_ns = 0, 0, 0

    def _put(self, data: bytes) -> None:
        self._file.write(data)
        self._offset, self._crc = self._offset + len(data), zlib.crc32(data, self._crc)

    def channel(self, topic: str, schema_name: str, schema: bytes) -> int:
        number = len(self._channels) + 1
        self._schemas.append(records.Schema(number, schema, "jsonschema", schema_name))
        self._channels.append(records.Channel(number, topic, "json", {}, number))
        self._put(_encoded(self._schemas[-1], self._channels[-1]))
        return number

    def add(self, channel: int, time_ns: int, json: bytes) -> None:
        chunk = self._chunk
        self._places[channel] += time_ns, len(chunk)
        chunk += _MESSAGE.pack(_IS_MESSAGE, _FIELDS + len(json), channel, 0, time_ns, time_ns)
        chunk += json
        if len(chunk) >= CHUNK_BYTES:
            self._end_chunk()

    def flush(self) -> None:
        self._end_chunk()
        self._file.flush()

    def _end_chunk(self) -> None:
        if not (data := bytes(self._chunk)):
            return
        times = [time_ns for places in self._places.values() for time_ns in places[::2]]
        first, last, size, start = min(times), max(times), len(data), self._offset
        self._put(_encoded(records.Chunk("", data, last, first, zlib.crc32(data), size)))
        end, offsets = self._offset, {}
        for channel, places in self._places.items():
            offsets[channel], length = self._offset, 8 * len(places)
            head = Opcode.MESSAGE_INDEX, length + 6, channel, length
            self._put(struct.pack(f"<BQHI{len(places)}Q", *head, *places))
            self._counts[channel] += len(places) // 2
        entry = records.ChunkIndex(
            chunk_start_offset=start,
            chunk_length=end - start,
            message_start_time=first,
            message_end_time=last,
            message_index_offsets=offsets,
            message_index_length=self._offset - end,
            compression="",
            compressed_size=size,
            uncompressed_size=size,
        )
        self._index.write(_encoded(entry))
        self._first_ns = min(self._first_ns, first) if self._chunks else first
        self._last_ns, self._chunks = max(self._last_ns, last), self._chunks + 1
        self._chunk.clear()
        self._places.clear()

    def finish(self) -> None:
        """Write the summary, by which readers seek."""
        self._end_chunk()
        self._put(_encoded(records.DataEnd(self._crc)))
        summary_start, self._crc = self._offset, 0
        statistics = records.Statistics(
            message_count=self._counts.total(),
            channel_message_counts=self._counts,
            message_start_time=self._first_ns,
            message_end_time=self._last_ns,
            schema_count=len(self._schemas),
            channel_count=len(self._channels),
            chunk_count=self._chunks,
            metadata_count=1,
            attachment_count=0,
        )
        self._put(_encoded(*self._schemas, *self._channels, statistics, self._about))
        self._index.seek(0)
        while entries := self._index.read(CHUNK_BYTES):
            self._put(entries)
        self._put(_encoded(records.Footer(summary_start, 0, 0))[:-4])  # the checksum covers this
        self._put(struct.pack("<I", self._crc) + MAGIC)
        self._file.flush()

    def close(self) -> None:
        self._index.close()


class Messages(NamedTuple):
    """Consecutive messages of one topic and those below it, such as `/image` and `/image/top`."""

    topic: str
    times_ns: list[int]
    json: list[bytes]


class Reader:
    """Goes through a file once, in order, and checks every checksum on the way.

    Attributes:
        complete: Whether the data has been read to its end. A file that ends early gives every
            message that it has whole.
    """

    def __init__(self, file: io.BufferedReader) -> None:
        self.complete, self._file = False, file
        self._topics: dict[str, Messages] = {}
        self._channels: dict[int, Messages] = {}
        self._found_bytes = 0

    def __iter__(self) -> Iterator[records.Metadata | Messages]:
        for opcode, record in self._records():
            if opcode == Opcode.METADATA:
                yield records.Metadata.read(_fields(record))
            elif opcode == Opcode.CHUNK:
                self._sort(_contents(record))
            elif opcode in (Opcode.MESSAGE, Opcode.CHANNEL):
                self._sort(record)
            if self._found_bytes >= CHUNK_BYTES:
                yield from self._take()
        yield from self._take()

    def _records(self) -> Iterator[tuple[int, bytes]]:
        file, crc = self._file, zlib.crc32(MAGIC)
        if file.read(len(MAGIC)) != MAGIC:
            raise FormatError("it does not begin as an MCAP file does.")
        record = b""
        # A power cut may leave zeros where the last records were to go.
        while len(head := file.read(_RECORD.size)) == _RECORD.size and head[0]:
            opcode, length = _RECORD.unpack(head)
            if length > LARGEST_RECORD:
                raise FormatError(f"it claims a record of {length} bytes.")
            record = head + file.read(length)
            zeroed = opcode == Opcode.CHUNK and not any(record[-1:] + file.peek(1)[:1])
            if zeroed or len(record) < _RECORD.size + length:
                if opcode == Opcode.CHUNK:
                    self._sort(_remains(record.rstrip(b"\0")))
                break
            if opcode == Opcode.DATA_END:
                if records.DataEnd.read(_fields(record)).data_section_crc not in (0, crc):
                    raise FormatError("its checksum is wrong.")
                self.complete = file.read().endswith(MAGIC)
                return
            crc = zlib.crc32(record, crc)
            yield opcode, record
        if (record + file.read()).endswith(MAGIC):
            raise FormatError("it was closed properly, but its records do not lead to its end.")

    def _sort(self, data: bytes) -> None:
        """Put the whole messages of `data` with the others of their topics."""
        at, size, channels, unpack = 0, len(data), self._channels, _MESSAGE.unpack_from
        head, fields = _RECORD.size, _MESSAGE.size
        padded = data + bytes(fields)  # so that any record unpacks as a message
        while at < size:
            opcode, length, channel, _, time_ns, _ = unpack(padded, at)
            start, at = at, at + head + length
            if at > size:
                break
            if opcode == _IS_MESSAGE:
                _, times, json = channels[channel]
                times.append(time_ns)
                json.append(data[start + fields : at])
            elif opcode == Opcode.CHANNEL:
                declared = records.Channel.read(_fields(data[start:at]))
                topic = "/" + declared.topic.lstrip("/").partition("/")[0]
                channels[declared.id] = self._topics.setdefault(topic, Messages(topic, [], []))
        self._found_bytes += size

    def _take(self) -> Iterator[Messages]:
        self._found_bytes = 0
        for topic, times, json in self._topics.values():
            if times:
                yield Messages(topic, times.copy(), json.copy())
                del times[:], json[:]


def _fields(record: bytes) -> ReadDataStream:
    stream = io.BytesIO(record)
    stream.seek(_RECORD.size)
    return ReadDataStream(stream)


def _contents(record: bytes) -> bytes:
    chunk = records.Chunk.read(_fields(record))
    if chunk.uncompressed_size > LARGEST_RECORD:
        raise FormatError(f"it claims a chunk of {chunk.uncompressed_size} bytes.")
    try:
        stream, size = get_chunk_data_stream(chunk, validate_crc=True)
    except CRCValidationError:
        raise FormatError("the checksum of one of its chunks is wrong.") from None
    return bytes(stream.read(size))


def _remains(record: bytes) -> bytes:
    """The records of a chunk that the file's end cut short, unless they are compressed."""
    contents = record[_CHUNK.size :]
    return contents if contents and not _CHUNK.unpack_from(record)[-2] else b""
