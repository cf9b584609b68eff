"""A stand-in for the Micro-Manager window: a real core behind the Java bridge's protocol and shapes."""

import json
import sys
import threading
import time
from types import SimpleNamespace

import pymmcore
import zmq

from tests.rig.helpers import ADAPTERS

TYPES = {"s": "java.lang.String", "i": "int", "d": "double", "b": "boolean"}
CORE_API = """
    getCameraDevice: setCameraDevice:s getShutterDevice: getShutterOpen: setShutterOpen:b getAutoShutter:
    setAutoShutter:b getExposure: setExposure:d getROI: setROI:iiii clearROI: hasProperty:ss getProperty:ss
    setProperty:sss isPropertyReadOnly:ss isPropertyPreInit:ss getAllowedPropertyValues:ss
    hasPropertyLimits:ss getPropertyLowerLimit:ss getPropertyUpperLimit:ss getDevicePropertyNames:s
    getLoadedDevices: getDeviceLibrary:s waitForDevice:s
    waitForSystem: getNumberOfCameraChannels: getCameraChannelName:i
    getImageWidth: getImageHeight: getBytesPerPixel: getImageBitDepth: getNumberOfComponents: getPixelSizeUm:
    getCircularBufferMemoryFootprint: setCircularBufferMemoryFootprint:i startSequenceAcquisition:idb
    stopSequenceAcquisition: isSequenceRunning: isBufferOverflowed: getRemainingImageCount:
    popNextTaggedImage: getLastTaggedImage:
"""


class Java(SimpleNamespace):
    """An object that stays on the Java side: its class's `name`, `api`, `methods` and `fields`."""

    def __init__(self, name, api="", methods=None, **fields):
        super().__init__(name=name, api=api, methods=methods, fields=fields)


class Window:
    def __init__(self):
        self.core = pymmcore.CMMCore()
        self.core.setDeviceAdapterSearchPaths([str(ADAPTERS)])
        self.core.loadSystemConfiguration(str(ADAPTERS / "MMConfig_demo.cfg"))
        self.core.setROI(0, 0, 96, 64)
        self.core.setShutterOpen(False)
        self.core.setCircularBufferMemoryFootprint(16)
        self.live = self.acquiring = False
        self.pops = self.transfers = self.transfer_s = 0
        self.objects, self._serial = {}, 0
        self._socket = zmq.Context.instance().socket(zmq.REP)
        self.port = self._socket.bind_to_random_port("tcp://127.0.0.1")
        self.frozen, self._ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def press_live(self):
        self.core.stopSequenceAcquisition()
        self.core.startContinuousSequenceAcquisition(0)
        self.live = True

    def close(self):
        self._ended.set()
        self._thread.join()
        self._socket.close(linger=0)
        self.core.stopSequenceAcquisition()
        self.core.unloadAllDevices()

    def _serve(self):
        while not self._ended.wait(0.01 * self.frozen.is_set()):
            if self._socket.poll(10) and not self.frozen.is_set():
                try:
                    reply, *binary = self._answer(self._socket.recv_json())
                except Exception as error:
                    reply, binary = {"type": "exception", "value": f"java.lang.Exception: {error}"}, []
                self._socket.send_multipart([json.dumps(reply).encode(), *binary])

    def _answer(self, message):
        match message["command"]:
            case "connect":
                return [{"type": "none", "version": "5.1.0"}]
            case "get-constructors":
                return [{"api": [{"name": message["classpath"], "arguments": []}]}]
            case "constructor":
                return self._encode(self._construct(message["classpath"]))
            case "destructor":
                del self.objects[message["hash-code"]]
                return [{"type": "none"}]
            case "get-field":
                return self._encode(self.objects[message["hash-code"]].fields[message["name"]])
        return self._encode(
            self.objects[message["hash-code"]].methods(message["name"], *message["arguments"])
        )

    def _construct(self, name):
        if name == "mmcorej.CMMCore":
            return Java(name, CORE_API, self._call_core)
        parts = {
            "live": Java("SnapLiveManager", "isLiveModeOn:", lambda _: self.live),
            "acquisitions": Java("AcquisitionManager", "isAcquisitionRunning:", lambda _: self.acquiring),
        }
        return Java(name, "live: acquisitions:", parts.get)

    def _call_core(self, name, *arguments):
        if name.endswith("TaggedImage"):
            return self._image(pop=name.startswith("pop"))
        value = getattr(self.core, name)(*arguments)
        if name == "getROI":
            return Java("java.awt.Rectangle", **dict(zip(("x", "y", "width", "height"), value, strict=True)))
        if isinstance(value, tuple):
            return Java("mmcorej.StrVector", "size: get:i", lambda _, *i: value[i[0]] if i else len(value))
        return value

    def _image(self, *, pop):
        data = pymmcore.Metadata()
        pixels = (self.core.popNextImageMD if pop else self.core.getLastImageMD)(0, 0, data)
        self.pops += pop
        tags = {key: data.GetSingleTag(key).GetValue() for key in ("Camera", "ImageNumber", "ElapsedTime-ms")}
        tags |= {
            "Height": pixels.shape[0],
            "Width": pixels.shape[1],
            "BitDepth": self.core.getImageBitDepth(),
        }
        tags["ROI"] = "-".join(map(str, self.core.getROI()))
        self.last_pixels = pixels
        return Java("mmcorej.TaggedImage", tags=tags, pix=pixels)

    def _encode(self, value):
        if isinstance(value, Java):
            self._serial += 1
            self.objects[self._serial] = value
            entries = (entry.split(":") for entry in value.api.split())
            api = [
                {"name": n, "arguments": [TYPES[t] for t in types], "return-type": "void"}
                for n, types in entries
            ]
            reply = {"type": "unserialized-object", "class": value.name, "hash-code": self._serial}
            return [reply | {"interfaces": [], "fields": list(value.fields), "api": api}]
        if isinstance(value, dict):
            return [{"type": "object", "class": "JSONObject", "value": json.dumps(value)}]
        if hasattr(value, "dtype"):
            self.transfers += 1
            time.sleep(self.transfer_s)
            kind = "short-array" if value.itemsize == 2 else "byte-array"
            return [{"type": kind, "value": "@1"}, (1).to_bytes(4, sys.byteorder), value.tobytes()]
        return [{"type": "null"} if value is None else {"type": "primitive", "value": value}]
