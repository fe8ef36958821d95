"""The logs of robots, vehicles and labs, each written by its format's own library and read back."""

import gzip
import json
import os
import sqlite3
import struct
import subprocess
import sys
import threading
import warnings
from contextlib import closing
from types import SimpleNamespace

import h5py
import matio
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mcap.writer import Writer as McapWriter
from mcap_protobuf.writer import Writer as ProtobufWriter
from pyarrow import parquet
from pyulog import ULog
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import icrl
from icrl.core import errors
from icrl.core.errors import InputError, InputWarning
from icrl.demos import data as demos_data
from icrl.demos.formats import format_of, limits, read_here, worker
from icrl.demos.messages import naming_file

pytestmark = pytest.mark.filterwarnings("error::icrl.core.errors.InputWarning")

VAN = "van_msgs/msg/Van"
VAN_FIELDS = "float64 speed\nint32 gear\nfloat64[2] wheel\nstring mode\n"


def drive(seed, steps=None):
    """A van's recording at 10 Hz, with one invalid sample."""
    rng = np.random.default_rng(seed)
    steps = steps or int(rng.integers(20, 40))
    speed = rng.uniform(0, 25, steps)
    speed[rng.integers(steps)] = np.nan
    return SimpleNamespace(
        time=np.arange(steps) / 10,
        speed=speed,
        gear=rng.integers(-1, 6, steps).astype(np.int32),
        wheel=rng.normal(size=(steps, 2)),
        mode=rng.choice(["eco", "1.10", "sport"], steps),
    )


def fields(van):
    return {key: values for key, values in vars(van).items() if key != "time"}


def messages(van):
    """Each with its time in nanoseconds."""
    for row, time in enumerate(van.time):
        yield round(time * 1e9), {key: values[row].tolist() for key, values in fields(van).items()}


def read(path):
    """A frame for each clock. The file is read in this process, in which a test may lower the limits."""
    with naming_file(path):
        tables = read_here(format_of(path), path)
    for warning in tables[0].warnings:
        warnings.warn(warning, InputWarning, stacklevel=1)
    frames = [pd.DataFrame(table.columns).rename(columns=table.titles) for table in tables]
    for frame, table in zip(frames, tables, strict=True):
        frame.attrs = {"units": table.units, "actions": list(table.fixed_roles.get("action", ()))}
    return frames


def ros_store(is_ros1=False):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(VAN_FIELDS, VAN))
    return store


ROS1, ROS2 = ros_store(is_ros1=True), ros_store()


def ros(name, store=ROS2, /, **values):
    """A message whose other fields are zero or empty."""

    def zero(node, detail):
        if node.name == "BASE":
            return "" if detail[0] == "string" else 0
        if node.name == "NAME":
            return ros(detail, store)
        return np.zeros(detail[1]) if detail[0][0].name == "BASE" and detail[0][1][0] != "string" else []

    return store.types[name](**{field: zero(*kind) for field, kind in store.fielddefs[name][1]} | values)


def ros_van(van, store):
    for time, values in messages(van):
        yield "/van", time, ros(VAN, store, **values | {"wheel": np.array(values["wheel"])})


def write_bag(path, entries, storage="SQLITE3", compression=None):
    is_ros1 = path.suffix == ".bag"
    store = ROS1 if is_ros1 else ROS2
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections, serialize = {}, store.serialize_ros1 if is_ros1 else store.serialize_cdr
    with writer:
        for topic, time, message in entries:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connections[topic], time, serialize(message, message.__msgtype__))
    return path


def write_mcap(path, encoding, schema, entries, **options):
    with path.open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start()
        channel = writer.register_channel("/van", encoding, writer.register_schema(*schema) if schema else 0)
        for time, data in entries:
            writer.add_message(channel, time, data, time)
        writer.finish()
    return path


def as_mcap_ros1(folder, van):
    entries = [(time, bytes(ROS1.serialize_ros1(message, VAN))) for _, time, message in ros_van(van, ROS1)]
    return write_mcap(folder / "a.mcap", "ros1", ("van_msgs/Van", "ros1msg", VAN_FIELDS.encode()), entries)


def as_mcap_idl(folder, van):
    members = "double speed; int32 gear; double wheel[2]; string mode;"
    idl = f"{'=' * 80}\nIDL: {VAN}\nmodule van_msgs {{ module msg {{ struct Van {{ {members} }}; }}; }};"
    entries = [(time, bytes(ROS2.serialize_cdr(message, VAN))) for _, time, message in ros_van(van, ROS2)]
    return write_mcap(folder / "a.mcap", "cdr", (VAN, "ros2idl", idl.encode()), entries, use_chunking=False)


def as_mcap_json(folder, van):
    entries = [(time, json.dumps(values).encode()) for time, values in messages(van)]
    return write_mcap(folder / "a.mcap", "json", None, reversed(entries))


def as_mcap_protobuf(folder, van):
    file = descriptor_pb2.FileDescriptorProto(name="van.proto", syntax="proto3")
    kind, of = file.message_type.add(name="Van"), descriptor_pb2.FieldDescriptorProto
    kind.field.add(name="speed", number=1, type=of.TYPE_DOUBLE)
    kind.field.add(name="gear", number=2, type=of.TYPE_INT64)
    kind.field.add(name="wheel", number=3, type=of.TYPE_DOUBLE, label=of.LABEL_REPEATED)
    kind.field.add(name="mode", number=4, type=of.TYPE_STRING)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Van"))
    with ProtobufWriter(str(folder / "a.mcap")) as writer:
        for time, values in messages(van):
            writer.write_message("/van", message(**values), time, time)
    return folder / "a.mcap"


def write_ulog(path, formats, topics=()):
    """The library writes only what it has read, so its log is filled as its parser would fill it."""
    log = ULog(None)
    for text in formats:
        described = ULog.MessageFormat(text.encode(), None)
        log.message_formats[described.name] = described
    for number, (name, instance, rows) in enumerate(topics):
        header = struct.pack("<BH", instance, number) + name.encode()
        subscription = ULog._MessageAddLogged(header, None, log.message_formats)
        subscription.buffer = np.array(rows, subscription.dtype).tobytes()
        log.data_list.append(ULog.Data(subscription))
    log.write_ulog(str(path))
    return path


def as_ulog(folder, van):
    rows = [
        (time // 1000, one["speed"], one["gear"], *one["wheel"], *one["mode"].encode().ljust(6, b"\0"))
        for time, one in messages(van)
    ]
    described = "van:uint64_t timestamp;double speed;int32_t gear;double[2] wheel;char[6] mode;uint8_t[6] _padding0;"
    return write_ulog(folder / "a.ulg", [described], [("van", 0, rows)])


def write_mdf(path, *groups, version="4.10", compression=0):
    """Each group is a list of the arguments of its signals."""
    from asammdf import MDF, Signal

    with MDF(version=version) as file:
        for group in groups:
            signals = [{"timestamps": np.arange(len(one["samples"])) / 10} | one for one in group]
            file.append([Signal(**one) for one in signals], common_timebase=True)
        return file.save(path, compression=compression)


def as_mdf(folder, van, **options):
    columns = {"Speed": van.speed, "Gear": van.gear, "Wheel[0]": van.wheel[:, 0], "Wheel[1]": van.wheel[:, 1]}
    signals = [{"name": f"Van.{name}", "samples": values} for name, values in columns.items()]
    text = {"name": "Van.Mode", "samples": van.mode.astype("S"), "encoding": "latin-1"}
    return write_mdf(folder / "a.mf4", [*signals, text], **options)


def as_mat(folder, van, **options):
    scipy.io.savemat(folder / "a.mat", {"time": van.time, "van": fields(van)}, **options)
    return folder / "a.mat"


def as_mat_structs(folder, van):
    rows = [(time / 1e9, *values.values()) for time, values in messages(van)]
    scipy.io.savemat(folder / "a.mat", {"van": np.array(rows, [(key, object) for key in vars(van)])})
    return folder / "a.mat"


def as_mat_hdf5(folder, van):
    matio.save_to_mat(str(folder / "a.mat"), {"van": vars(van) | {"mode": van.mode.astype(object)}}, version="v7.3")
    return folder / "a.mat"


def as_mat_timetable(folder, van, version):
    columns = {"speed": van.speed, "gear": van.gear, "wheel_0": van.wheel[:, 0], "wheel_1": van.wheel[:, 1]}
    index = pd.TimedeltaIndex(np.round(van.time * 1e9).astype("m8[ns]"), name="Time")
    table = pd.DataFrame(columns | {"mode": pd.Categorical(van.mode)}, index)
    with warnings.catch_warnings(action="ignore"):  # that MATLAB has no format for nanoseconds
        matio.save_to_mat(str(folder / "a.mat"), {"van": table}, version=version)
    return folder / "a.mat"


def as_json(folder, van, name, text):
    records = [{"time": time / 1e9, "van": values} for time, values in messages(van)]
    content = text(records).encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def write_lerobot(folder, files, features, version="v2.1"):
    for name, columns in files.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table(columns), folder / "data" / name)
    (folder / "meta").mkdir()
    (folder / "meta/info.json").write_text(json.dumps({"codebase_version": version, "fps": 10, "features": features}))
    return folder


def lerobot_rows(episodes, frames):
    counters = {"frame_index": frames, "index": np.arange(len(frames)), "episode_index": episodes}
    return counters | {"timestamp": (np.asarray(frames) / 10).astype(np.float32)}


def as_lerobot(folder, van):
    columns = {f"van.{key}": values.tolist() for key, values in fields(van).items()}
    rows = lerobot_rows([0] * len(van.time), np.arange(len(van.time)))
    return write_lerobot(folder / "set", {"chunk-000/episode_000000.parquet": columns | rows}, {})


WRITERS = {
    "ros1": lambda folder, van: write_bag(folder / "a.bag", ros_van(van, ROS1)),
    "ros2": lambda folder, van: write_bag(folder / "a", ros_van(van, ROS2)),
    "ros2-packed": lambda folder, van: write_bag(folder / "a", ros_van(van, ROS2), compression="FILE"),
    "ros2-mcap": lambda folder, van: write_bag(folder / "a", ros_van(van, ROS2), "MCAP"),
    "db3": lambda folder, van: write_bag(folder / "a", ros_van(van, ROS2)) / "a.db3",
    "mcap-cdr": lambda folder, van: write_bag(folder / "a", ros_van(van, ROS2), "MCAP") / "a.mcap",
    "mcap-idl": as_mcap_idl,
    "mcap-ros1": as_mcap_ros1,
    "mcap-json": as_mcap_json,
    "mcap-protobuf": as_mcap_protobuf,
    "ulog": as_ulog,
    "mdf3": lambda folder, van: as_mdf(folder, van, version="3.30"),
    "mdf4": as_mdf,
    "mdf4-packed": lambda folder, van: as_mdf(folder, van, version="4.20", compression=2),
    "mat5": as_mat,
    "mat7": lambda folder, van: as_mat(folder, van, do_compression=True, oned_as="column"),
    "mat-structs": as_mat_structs,
    "mat7.3": as_mat_hdf5,
    "mat7-timetable": lambda folder, van: as_mat_timetable(folder, van, "v7"),
    "mat7.3-timetable": lambda folder, van: as_mat_timetable(folder, van, "v7.3"),
    "json": lambda folder, van: as_json(folder, van, "a.json", lambda records: json.dumps(records, indent=1)),
    "json-wrapped": lambda folder, van: as_json(folder, van, "a.json", lambda records: json.dumps({"rows": records})),
    "json-lines": lambda folder, van: as_json(folder, van, "a.json", lines),
    "jsonl-packed": lambda folder, van: as_json(folder, van, "a.jsonl.gz", lines),
    "lerobot": as_lerobot,
}
FILES = ["ros1", "db3", "mcap-cdr", "ulog", "mdf3", "mdf4", "mat5", "mat7", "mat7.3", "json", "jsonl-packed"]


def columns_of(path):
    """Of all frames, as lists with None for NaN."""
    frames = [frame.astype(object).where(frame.notna(), None) for frame in read(path)]
    return {name: column.tolist() for frame in frames for name, column in frame.items() if name != "time"}


def events(rule, log):
    """Without the names of the file and the episode."""
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # of the invalid sample
        found = icrl.monitor(rule, log)
    return [{key: value for key, value in event.items() if key not in ("file", "episode")} for event in found]


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_back_its_signals_and_the_same_events(tmp_path, kind):
    van = drive(seed=list(WRITERS).index(kind))
    path = WRITERS[kind](tmp_path, van)
    expected = pd.DataFrame({"time": van.time, "van_speed": van.speed, "van_gear": van.gear, "van_mode": van.mode})
    expected[["van_wheel_0", "van_wheel_1"]] = van.wheel
    (frame,) = read(path)
    frame = frame.drop(columns=["episode"] if kind == "lerobot" else [])
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False, check_like=True, rtol=0, atol=1e-12)

    rule = tmp_path / "van.rule"
    rule.write_text("van_speed <= 20 where van_gear >= 0\nabs(rate(van_wheel_1)) <= 15\n")
    expected.to_csv(tmp_path / "table.csv", index=False)
    assert events(rule, path) == events(rule, tmp_path / "table.csv") != []


@pytest.mark.parametrize("kind", FILES)
def test_a_broken_file_is_refused_by_name(tmp_path, capfd, kind):
    path = WRITERS[kind](tmp_path, drive(0))
    whole = path.read_bytes()
    path = path.rename(path.with_name(path.name.upper()))
    assert len(read(path)) == 1
    noise = np.random.default_rng(0).bytes(len(whole))
    # A ULog has no end mark, so only a cut in its header shows.
    cut = whole[: 10 if kind == "ulog" else len(whole) // 2]
    for content, cause in ((b"", "is empty"), (noise, "damaged"), (cut, "truncated")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause) as refusal:
            icrl.load_demos(path)
        assert str(refusal.value).startswith(f"{path}: ") and str(refusal.value).isprintable()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", [*FILES, "lerobot"])
def test_too_many_values_are_refused(tmp_path, monkeypatch, kind):
    path = WRITERS[kind](tmp_path, drive(0, steps=20))
    monkeypatch.setattr(demos_data, "MAX_VALUES", 50)
    with pytest.raises(InputError, match="more than the limit of 50 numbers"):
        read(path)


@pytest.mark.parametrize("kind", ["mdf4-packed", "jsonl-packed", "lerobot"])
def test_what_unpacks_to_too_much_is_refused(tmp_path, monkeypatch, kind):
    van = drive(0, steps=300)
    van.speed[:], van.wheel[:] = 1, 1
    path = WRITERS[kind](tmp_path, van)
    monkeypatch.setattr(demos_data, "MAX_BYTES", 4000)
    monkeypatch.setattr(limits, "MAX_JSON_BYTES", 4000)
    with pytest.raises(InputError, match="unpacks to more than the limit of 4,000 bytes"):
        read(path)


@pytest.mark.parametrize("name", ["a.ulg", "a.mat", "a.json"])
def test_an_oversized_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(demos_data.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("misread", "cause"),
    [
        (lambda path: os.abort(), "its library crashed"),
        (lambda path: threading.Event().wait(), "takes over the limit"),
        *[(lambda path: np.empty(2**32, np.uint8).size, "unpacks to more than")] * (sys.platform == "linux"),
    ],
)
def test_a_library_that_crashes_stalls_or_swells_costs_only_its_file(tmp_path, monkeypatch, misread, cause):
    with monkeypatch.context() as patch, pytest.raises(InputError, match=cause):
        patch.setattr(worker, "SECONDS", 0.1 if "takes" in cause else worker.SECONDS)
        worker.read_apart(misread, tmp_path)
    assert worker.read_apart(os.fspath, tmp_path) == str(tmp_path)


def test_deep_nesting_is_refused(tmp_path):
    nested = {"speed": [1.0, 2.0]}
    for _ in range(limits.MAX_DEPTH):
        nested = {"inner": nested}
    scipy.io.savemat(tmp_path / "a.mat", nested)
    (tmp_path / "a.jsonl").write_text(lines([nested]))
    (tmp_path / "a.json").write_text("[" * 100_000)
    write_ulog(tmp_path / "a.ulg", ["van:uint64_t timestamp;van trailer;"])
    write_mcap(tmp_path / "a.mcap", "cdr", (VAN, "ros2msg", b"Van[] trailers"), [(0, bytes(8))])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="deeper than the limit of 16 levels"):
            read(path)


def test_a_definition_of_countless_fields_is_refused(tmp_path):
    write_ulog(tmp_path / "a.ulg", ["row:float[60000] cell;", "van:uint64_t timestamp;row[60000] rows;"])
    write_mcap(tmp_path / "a.mcap", "cdr", (VAN, "ros2msg", b"string[2000000000] labels"), [(0, bytes(8))])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit of 65,536 fields"):
            read(path)


def test_only_these_formats_are_claimed(tmp_path):
    (tmp_path / "metadata.yaml").write_text("driver: Ann\n")
    (tmp_path / "a.csv").touch()
    for name in ("", "a.csv", "a.csv.gz", "a.npz", "json"):
        assert format_of(tmp_path / name) is None


def test_claiming_a_file_imports_no_library():
    script = (
        "import sys, pathlib; from icrl.demos.formats import format_of; assert format_of(pathlib.Path('a.mf4'));"
        "print(*{'pandas', 'scipy', 'asammdf', 'rosbags', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(
    ("kind", "extra"), [("ros1", "ros"), ("mcap-json", "ros"), ("ulog", "ulog"), ("mdf4", "mdf"), ("mat7.3", "matlab")]
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, kind, extra):
    path = WRITERS[kind](tmp_path, drive(0))
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        read(path)
    assert read(as_mat(tmp_path, drive(0)))


def joints(store, **positions):
    position = np.array(list(positions.values()))
    return ros("sensor_msgs/msg/JointState", store, name=list(positions), position=position)


@pytest.mark.parametrize(("name", "store"), [("a.bag", ROS1), ("a", ROS2)])
def test_joints_go_by_their_names_and_stamps_are_no_signals(tmp_path, name, store):
    start = 1_700_000_000 * 10**9
    entries = [
        ("/joints", start, joints(store, hip=1.0, knee=2.0)),
        ("/joints", start + 10**8, joints(store, grip=9.0)),
        ("/joints", start + 2 * 10**8, joints(store, knee=4.0, hip=3.0)),
    ]
    grip, leg = read(write_bag(tmp_path / name, entries))
    assert grip.to_dict("list") == {"time": [1_700_000_000.1], "joints_grip_position": [9]}
    times = [1_700_000_000.0, 1_700_000_000.2]
    assert leg.to_dict("list") == {"time": times, "joints_hip_position": [1, 3], "joints_knee_position": [2, 4]}


def test_transforms_go_by_their_child_frames(tmp_path):
    def moved(child, x):
        one = ros("geometry_msgs/msg/TransformStamped", child_frame_id=child)
        one.transform.translation.x = x
        return ros("tf2_msgs/msg/TFMessage", transforms=[one])

    columns = columns_of(write_bag(tmp_path / "a", [("/tf", 0, moved("base", 1.0)), ("/tf", 1, moved("tool", 5.0))]))
    assert (columns["tf_base_transform_translation_x"], columns["tf_tool_transform_translation_x"]) == ([1], [5])


def test_bulk_is_skipped_and_a_list_may_change_its_length(tmp_path):
    def scan(*ranges):
        return ros("sensor_msgs/msg/LaserScan", ranges=np.array(ranges, "f4"), intensities=np.zeros(0, "f4"))

    image = ros("sensor_msgs/msg/Image", data=np.zeros(12, np.uint8))
    entries = [("/camera", 0, image), ("/near", 0, scan(1, 2)), ("/near", 1, scan(3))]
    entries += [("/far", 0, scan(1)), ("/far", 1, scan(*range(300)))]
    with pytest.warns(InputWarning, match="lists of over 256 values: '/far_ranges'"):
        columns = columns_of(write_bag(tmp_path / "a", entries))
    assert (columns["near_ranges_0"], columns["near_ranges_1"]) == ([1, 3], [2, None])
    assert "far_scan_time" in columns and not any(name.startswith(("camera", "far_ranges")) for name in columns)


def test_an_old_bag_without_definitions_has_its_standard_types_read(tmp_path):
    entries = [("/speed", 0, ros("std_msgs/msg/Float64", data=2.5)), *ros_van(drive(0), ROS2)]
    bag = write_bag(tmp_path / "a", entries)
    with closing(sqlite3.connect(bag / "a.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")
    with pytest.warns(InputWarning, match="without a readable definition: '/van'"):
        assert columns_of(bag) == {"speed_data": [2.5]}


def test_a_bag_that_lacks_messages_is_refused(tmp_path):
    bag = write_bag(tmp_path / "a", ros_van(drive(0, steps=20), ROS2))
    with closing(sqlite3.connect(bag / "a.db3")) as database, database:
        database.execute("DELETE FROM messages WHERE id > 5")
    with pytest.raises(InputError, match="lists 20 messages, and 5 were found"):
        read(bag)


def test_a_changed_byte_in_an_mcap_file_is_found(tmp_path):
    from mcap.writer import CompressionType

    path = write_mcap(tmp_path / "a.mcap", "json", None, [(0, b'{"speed": 11}')], compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(b": 11}", b": 99}"))
    with pytest.raises(InputError, match="crc validation failed"):
        read(path)


def test_a_message_definition_runs_no_code(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    schemas = [
        (VAN, "ros2msg", f"string NOTE=a'+str({code})+'\nint32 gear"),
        (f'van_msgs/msg/Van"""+str({code})+"""', "ros2msg", "int32 gear"),
        (VAN, "ros2msg", f"int32 gear={code}"),
        (VAN, "ros2idl", f'module van_msgs {{ module msg {{ struct Van {{ int32 gear["{code}"]; }}; }}; }};'),
    ]
    outcomes = []
    for name, encoding, text in schemas:
        path = write_mcap(tmp_path / "a.mcap", "cdr", (name, encoding, text.encode()), [(0, b"\0\1\0\0\7\0\0\0")])
        try:
            outcomes.append(columns_of(path))
        except InputError as error:
            outcomes.append("without a readable definition" in str(error))
    assert outcomes == [{"van_gear": [7]}, True, True, True] and not (tmp_path / "ran").exists()


def test_ulog_instances_and_nested_types(tmp_path):
    formats = [
        "motor:uint64_t timestamp;float rpm;uint8_t[2] _padding0;",
        "esc:uint64_t timestamp;uint64_t timestamp_sample;motor[1] motors;uint16_t index;",
    ]
    topics = [("esc", 0, [(10**6, 5, 6, 900, 0, 0, 3)]), ("esc", 1, [(2 * 10**6, 5, 6, 800, 0, 0, 4)])]
    first, second = read(write_ulog(tmp_path / "a.ulg", formats, topics))
    assert first.to_dict("list") == {"time": [1], "esc_motors_0_rpm": [900], "esc_index": [3]}
    assert second.to_dict("list") == {"time": [2], "esc_1_motors_0_rpm": [800], "esc_1_index": [4]}


def test_a_ulog_may_end_in_mid_message_but_not_be_corrupt(tmp_path):
    path = as_ulog(tmp_path, drive(0, steps=20))
    whole = path.read_bytes()
    path.write_bytes(whole[:-5])
    assert len(read(path)[0]) == 19
    path.write_bytes(whole[:-200] + bytes(100) + whole[-100:])
    with pytest.raises(InputError, match="a message is corrupt"):
        read(path)
    # At this header, the library alone steps back to the start of the long message, again and again.
    long = struct.pack("<HB", 9999, ord("Z")) + bytes(9999)
    path.write_bytes(whole[:16] + long + struct.pack("<HB", 10_003, ord("Z")))
    with pytest.raises(InputError, match="a message is corrupt"):
        read(path)


def test_mdf_units_conversions_and_invalid_samples(tmp_path):
    raw = np.array([0, 1, 255], np.uint8)
    named = {"val_0": 255, "text_0": b"not available", "default_addr": {"a": 0.5, "b": 0.0}}
    group = [
        {"name": "speed", "samples": raw, "unit": "km/h", "conversion": {"a": 2.0, "b": 1.0}},
        {"name": "gap", "samples": raw, "invalidation_bits": np.array([False, True, False])},
        {"name": "gear", "samples": raw, "conversion": {"val_0": 0, "text_0": b"P", "val_1": 1, "text_1": b"D"}},
        {"name": "level", "samples": raw, "conversion": named},
        {"name": "note", "samples": np.array([one.encode("utf-16-le") for one in "aéb"]), "encoding": "utf-16-le"},
    ]
    path = write_mdf(tmp_path / "a.mf4", group)
    assert read(path)[0].attrs["units"] == {"speed": "km/h"}
    assert columns_of(path) == {
        "speed": [1, 3, 511],
        "gap": [0, None, 255],
        "gear": [0, 1, 255],
        "level": [0, 0.5, None],
        "note": ["a", "é", "b"],
    }


def test_mdf_arrays_and_structures_are_spread(tmp_path):
    cells = np.rec.fromarrays([np.array([[1.0, 2.0], [3.0, 4.0]])], dtype=[("cell", "f8", (2,))])
    pose = np.rec.fromarrays([[5.0, 6.0], [7.0, 8.0]], names=["x", "y"])
    group = [{"name": "cell", "samples": cells}, {"name": "pose", "samples": pose}]
    group.append({"name": "camera", "samples": np.zeros((2, 300), np.uint8)})
    with pytest.warns(InputWarning, match="as bulk: 'camera'"):
        columns = columns_of(write_mdf(tmp_path / "a.mf4", group))
    assert columns == {"cell_0": [1, 3], "cell_1": [2, 4], "x": [5, 6], "y": [7, 8]}


def test_mdf_groups_keep_their_clocks_and_a_shared_name_is_numbered(tmp_path):
    fast, slow = ({"name": "Speed", "samples": np.arange(steps)} for steps in (4, 2))
    by_angle = {"name": "pressure", "samples": np.arange(3), "master_metadata": ("crank", 2)}
    path = write_mdf(tmp_path / "a.mf4", [fast], [slow | {"timestamps": np.array([0, 0.25])}], [by_angle])
    with pytest.warns(InputWarning) as said:
        first, second = read(path)
    assert list(first) == ["time", "speed_1"] and second.to_dict("list") == {"time": [0, 0.25], "speed_2": [0, 1]}
    assert "not sampled in time: 'pressure'" in str(said[0].message) and "speed as speed_2" in str(said[1].message)


@pytest.mark.parametrize("version", ["3.30", "4.10"])
def test_an_mdf_formula_runs_no_code(tmp_path, monkeypatch, version):
    monkeypatch.chdir(tmp_path)
    formulas = [{"formula": text} for text in ("open('ran', 'w').write('1') + X1", "X1 + 9**9**9**9", "X1^2")]
    formulas += [{"val_0": 9, "text_0": b"off", "default_addr": formulas[0]}] if version == "4.10" else []
    group = [{"name": f"v{at}", "samples": np.arange(2), "conversion": one} for at, one in enumerate(formulas)]
    path = write_mdf(tmp_path / "a.mf4", group, version=version)
    with pytest.warns(InputWarning, match="conversions are formulas"):
        assert list(columns_of(path).values()) == [[None, None]] * len(formulas)
    assert not (tmp_path / "ran").exists()


def test_an_mdf_group_with_fewer_samples_than_it_says_is_refused(tmp_path):
    path = as_mdf(tmp_path, drive(0, steps=20))
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, content.index(b"##CG") + 80, 25)
    path.write_bytes(content)
    with pytest.raises(InputError, match="fewer samples than it says"):
        read(path)


def test_an_mdf_channel_with_a_damaged_conversion_does_not_pass_as_raw_values(tmp_path, capsys):
    path = write_mdf(tmp_path / "a.mf4", [{"name": "v", "samples": np.arange(2), "conversion": {"a": 2.0, "b": 0.0}}])
    path.write_bytes(path.read_bytes().replace(b"##CC", b"##??"))
    with pytest.raises(InputError, match=r"damaged.*conversion parsing error"):
        read(path)
    assert capsys.readouterr() == ("", "")


def test_mat_arrays_lie_along_their_clock(tmp_path):
    signals = np.array([([[1.0], [2.0]], 1, "valve")], [(key, object) for key in ("values", "dimensions", "label")])
    variables = {"tout": [0, 0.1, 0.2], "x": [[1, 2, 3], [4, 5, 6]], "gain": 2.0, "z": np.ones(3, complex)}
    scipy.io.savemat(tmp_path / "a.mat", variables | {"scope": {"time": [0, 0.5], "signals": signals}})
    with pytest.warns(InputWarning) as said:
        fast, slow = read(tmp_path / "a.mat")
    assert fast.to_dict("list") == {"time": [0, 0.1, 0.2], "x_0": [1, 2, 3], "x_1": [4, 5, 6]}
    assert slow.to_dict("list") == {"time": [0, 0.5], "scope_signals_valve": [1, 2]}
    assert "'z'" in str(said[0].message) and "not one row for each step: 'gain'" in str(said[1].message)


def test_mat_episode_lengths_mark_the_episodes(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"actions": [1, 2, 3], "episode_lengths": [2, 1]})
    assert columns_of(tmp_path / "a.mat") == {"actions": [1, 2, 3], "episode": [0, 0, 1]}
    scipy.io.savemat(tmp_path / "a.mat", {"actions": [1, 2, 3], "episode_lengths": [2, 2]})
    with pytest.raises(InputError, match="do not add up to its 3 rows"):
        read(tmp_path / "a.mat")


@pytest.mark.parametrize(("runs", "cause"), [(2, "not one row each: 'runs.time'"), (4, "several clocks side by side")])
def test_mat_structs_that_are_whole_runs_are_not_taken_for_rows(tmp_path, runs, cause):
    run = (np.arange(3) / 10, np.ones(3))
    scipy.io.savemat(tmp_path / "a.mat", {"runs": np.array([run] * runs, [("time", object), ("speed", object)])})
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.mat")


def test_a_mat_file_opens_no_other_file(tmp_path):
    path = as_mat_hdf5(tmp_path, drive(0))
    with h5py.File(path, "a") as file:
        file["other"] = h5py.ExternalLink(tmp_path / "other.h5", "/speed")
    with pytest.raises(InputError, match="'other' lies in another file"):
        read(path)


def test_json_records_may_be_ragged_and_half_written(tmp_path):
    records = [
        {"ns": 1_700_000_000_000_000_001, "Speed (m/s)": 1, "on": True, "pose": None, "id": "1.10"},
        {"ns": 1_700_000_000_000_000_002, "on": None, "pose": {"x": 2.5}, "id": 7},
    ]
    (tmp_path / "a.ndjson").write_text("\N{BYTE ORDER MARK}" + lines(records) + '{"ns": 17')
    with pytest.warns(InputWarning, match="half written: 'line 3'"):
        assert columns_of(tmp_path / "a.ndjson") == {
            "ns": [1_700_000_000_000_000_001, 1_700_000_000_000_000_002],
            "Speed (m/s)": [1, None],
            "on": [1, None],
            "pose_x": [None, 2.5],
            "id": ["1.10", "7"],
        }


def test_json_may_hold_an_array_for_each_column(tmp_path):
    (tmp_path / "a.json").write_text('{"t": [0, 1], "q": [[1, 2], [3, 4]]}')
    assert columns_of(tmp_path / "a.json") == {"t": [0, 1], "q_0": [1, 3], "q_1": [2, 4]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1}\n{"a": \n{"a": 3}\n', "damaged.*line 4"),
        ("[]", "holds no signals"),
        ("[1, 2]", "entry 1 is no object"),
        ('{"driver": "Ann", "gains": [1, 2]}', "holds no records"),
        ('{"a": [1, 2], "b": [1]}', "arrays of one length"),
        ('{"imu": [{"a": 1}], "gps": [{"b": 1}]}', "several arrays of records"),
    ],
)
def test_json_of_other_shapes_is_refused(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("version", "names", "files"),
    [
        ("v2.1", ["hip", "knee"], {"chunk-000/episode_000000.parquet": (0, 2), "chunk-001/episode_1.parquet": (2, 2)}),
        ("v3.0", {"motors": ["hip", "knee"]}, {"chunk-000/file-000.parquet": (0, 4)}),
        ("v3.0", {"knee": 1, "hip": 0}, {"chunk-000/file-000.parquet": (0, 4)}),
    ],
)
def test_lerobot_has_its_joints_episodes_actions_and_rewards(tmp_path, version, names, files):
    state, action = np.random.default_rng(0).random((2, 4, 2), np.float32)
    table = pa.table(
        lerobot_rows([0, 0, 1, 1], [0, 1, 0, 1])
        | {"observation.state": pa.FixedSizeListArray.from_arrays(state.ravel(), 2), "action": list(action)}
        | {"next.reward": [1.0, 2, 3, 4], "task_index": [5] * 4, "observation.top": [{"bytes": b"png"}] * 4}
    )
    features = {key: {"dtype": "float32", "shape": [2], "names": names} for key in ("observation.state", "action")}
    features["observation.top"] = {"dtype": "image", "shape": [8, 8, 3]}
    folder = write_lerobot(tmp_path, {name: table.slice(*rows) for name, rows in files.items()}, features, version)
    (frame,) = read(folder)
    assert frame.attrs["actions"] == ["action_hip", "action_knee"]
    assert frame.to_dict("list") == {
        "time": [0, 0.1, 0, 0.1],
        "episode": [0, 0, 1, 1],
        "reward": [1, 2, 3, 4],
        "task_index": ["5"] * 4,
        **dict(zip(("observation_state_hip", "observation_state_knee"), state.T.tolist(), strict=True)),
        **dict(zip(("action_hip", "action_knee"), action.T.tolist(), strict=True)),
    }
    demos = icrl.load_demos(folder)
    assert (demos.episode_lengths.tolist(), demos.rewards.tolist()) == ([2, 2], [1, 2, 3, 4])
    assert np.array_equal(demos.observations, state) and np.array_equal(demos.actions, action)
    assert demos.observation_names[1].endswith("knee")


def test_a_damaged_lerobot_file_is_named(tmp_path):
    folder = as_lerobot(tmp_path, drive(0))
    (file,) = folder.rglob("*.parquet")
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"chunk-000/episode_000000\.parquet.*damaged"):
        read(folder)
    file.unlink()
    with pytest.raises(InputError, match="has no Parquet files"):
        read(folder)
