"""Exports of instruments and formats, laid out as their makers describe them."""

import struct
from typing import NamedTuple

VALUES = [((7 * i) % 23 - 11) / 8 for i in range(40)]


class Export(NamedTuple):
    file: str
    content: str | bytes
    column: str | None  # the name that the file gives to the column of `VALUES`
    position: int


def rows(template):
    return "".join(template.format(i=i, t=i / 1000, y=y) + "\n" for i, y in enumerate(VALUES))


EXPORTS = {
    "Campbell Scientific TOA5": Export(
        "station.dat",
        '"TOA5","Roof","CR1000X","77","Std.03","CPU:roof.CR1X","2","Hourly"\n'
        '"TIMESTAMP","RECORD","BattV","AirT"\n"TS","RN","Volts","Deg C"\n"","","Min","Avg"\n'
        + rows('"2026-03-01 00:{i:02}:00",{i},12.8,{y}'),
        "AirT",
        4,
    ),
    "Digilent WaveForms": Export(
        "scope.csv",
        "#Digilent WaveForms Oscilloscope Acquisition\n#Sample rate: 1000Hz\n#Samples: 40\n"
        "#Channel 1: Range: 1 V/div Offset: 0 V\n\nTime (s),Channel 1 (V),Channel 2 (V)\n"
        + rows("{t},{y},0.02"),
        "Channel 1 (V)",
        2,
    ),
    "LeCroy": Export(
        "C1trace.csv",
        "LECROYHDO6104,1,Waveform\nSegments,1,SegmentSize,40\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,01-Mar-2026 10:00:00,0   \nTime,Ampl\n" + rows("{t:e},{y}"),
        "Ampl",
        2,
    ),
    "Tektronix MSO": Export(
        "tek.csv",
        "Model,MSO22\nLabel,\nWaveform Type,ANALOG\nHorizontal Units,s\nSample Interval,1e-03\n"
        "Record Length,40\nZero Index,1.0\nVertical Units,V\n\nLabels,\nTIME,CH1\n"
        + rows("{t:.8e},{y:.8e}"),
        "CH1",
        2,
    ),
    "Tektronix TDS": Export(
        "F0000CH1.CSV",
        "".join(
            f"{setting},,{row}"
            for setting, row in zip(
                ["Record Length,40", "Sample Interval,1e-03", "Source,CH1", *[","] * 37],
                rows("  {t:.9f},  {y:.5f},").splitlines(keepends=True),
                strict=True,
            )
        ),
        None,
        5,
    ),
    "NOAA buoy": Export(
        "46026.txt",
        "#YY  MM DD hh mm WDIR  ATMP  VIS\n#yr  mo dy hr mn degT  degC  nmi\n"
        + rows("2026 03 01 10 {i:02}  330 {y:6}   MM"),
        "ATMP",
        7,
    ),
    "Onset HOBO": Export(
        "creek.csv",
        '\ufeff"Plot Title: Creek"\n"#","Date Time, GMT-07:00","Temp, °C","Stopped"\n'
        + rows("{i},03/01/26 10:{i:02}:00 AM,{y},"),
        "Temp, °C",
        3,
    ),
    "Ocean Insight OceanView": Export(
        "spectrum.txt",
        "Data from lamp.txt Node\n\nUser: lab\nIntegration Time (sec): 1.000000E-1\n"
        "Number of Pixels in Spectrum: 40\n>>>>>Begin Spectral Data<<<<<\n"
        + rows("4{i:02}.5\t{y}"),
        None,
        2,
    ),
    "COMSOL spreadsheet": Export(
        "line.txt",
        "% Model:              beam.mph\n% Dimension:          2\n% Nodes:              40\n"
        "% x          y          T (K)\n" + rows("{t:<12} 0.5        {y}"),
        "T (K)",
        3,
    ),
    "Touchstone": Export(
        "port.s1p",
        "!Agilent Technologies,E5071C,1,A.09\n!Date: Sun Mar 01 10:00:00 2026\n"
        "!Freq S11:SOLT1(ON)\n# Hz S RI R 50\n" + rows("1{i:02}000 {y:e} 1.5e-01"),
        None,
        2,
    ),
    "Saleae CSV": Export(
        "analog.csv", "Time [s],Channel 0,Channel 1\n" + rows("{t:.9f},{y},1"), "Channel 0", 2
    ),
    "Saleae binary": Export(
        "analog_0.bin",
        b"<SALEAE>" + struct.pack("<iidQQQ40f", 0, 1, 0, 1000, 1, 40, *VALUES),
        None,
        1,
    ),
    "USGS RDB": Export(
        "gauge.txt",
        "# Daily values\n#\nagency_cd\tsite_no\tdv_dt\tdv_va\tdv_cd\n5s\t15s\t10d\t12n\t3s\n"
        + rows("USGS\t01234500\t19{i:02}-10-01\t{y}\tA"),
        "dv_va",
        4,
    ),
    "Hioki logger": Export(
        "AUTO0001.CSV",
        '"File name","AUTO0001.CSV","V 1.00"\n"Title comment",""\n"CH","A 1- 1","P 1",\n'
        '"Mode","Voltage","Count",\n"Range","1V","1000c",\n"Scaling","OFF","OFF",\n'
        '"Ratio"," 1.00000E+00"," 1.00000E+00",\n"Offset"," 0.00000E+00"," 0.00000E+00",\n'
        '"Time","1-1[V]","P-1[c]","Event",\n' + rows("{t:.9E}, {y:.5E}, 0.0E+00,0,"),
        "1-1[V]",
        2,
    ),
    "Yokogawa DL": Export(
        "wave.csv",
        '"Header Size",9\n"Model Name","DL9000"\n"Comment",""\n"BlockNumber",1,1\n'
        '"TraceName","CH1","CH2"\n"BlockSize",40,40\n"VUnit","V","V"\n'
        '"HResolution",1.0E-03,1.0E-03\n"Date",2026/03/01,2026/03/01\n\n'
        + rows(",{y:.3E},1.000E-01"),
        None,
        2,
    ),
    "IPAC table": Export(
        "sources.tbl",
        "\\fixlen = T\n| cntr |   flux |   err  |\n| int  | double | double |\n"
        + rows(" {i:5}  {y:8}     0.25 "),
        "flux",
        2,
    ),
}
