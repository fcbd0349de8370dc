from .engine import DeviceJob as DeviceJob
