//! Reads the metadata of the process and of its devices.

use ascprof_core::chip::Chip;

use super::DatabaseReader;
use crate::dataset::FrequencyRow;

/// A constant frequency has one sample at the start of collection and one at the end.
const CONSTANT_FREQUENCY_SAMPLE_COUNT: usize = 2;

impl DatabaseReader<'_> {
    pub(super) fn read_session(&mut self) {
        self.read_process();
        self.read_chips();
        self.read_frequencies();
    }

    fn read_process(&mut self) {
        let process = &mut self.dataset.process;
        self.database.read_table(
            "SESSION_TIME_INFO",
            ["startTimeNs", "endTimeNs"],
            |[start, end]| {
                process.start_ns = start.to_integer();
                process.end_ns = end.to_integer().filter(|&end_ns| Some(end_ns) > process.start_ns);
                for device in &mut self.dataset.devices {
                    device.collection_start = start.to_time();
                }
                Some(())
            },
        );
        self.database.read_table("HOST_INFO", ["hostName"], |[name]| {
            process.host_name = name.to_text().map(String::from);
            Some(())
        });
        self.database.read_table("META_DATA", ["name", "value"], |[name, value]| {
            let value = serde_json::from_str(value.to_text().unwrap_or_default());
            process.add_torch_metadata(name.to_text()?, &value.unwrap_or_default());
            Some(())
        });
        self.database.read_table("RANK_DEVICE_MAP", ["rankId"], |[rank]| {
            self.dataset.rank = self.dataset.rank.or(rank.to_integer());
            Some(())
        });
    }

    fn read_chips(&mut self) {
        self.database.read_table("NPU_INFO", ["name"], |[name]| {
            let name = name.to_text().filter(|&name| name != "UNKNOWN");
            self.dataset.chip = name.map(String::from);
            let chip = Chip::ALL.iter().find(|chip| name.is_some() && chip.name == name);
            for device in &mut self.dataset.devices {
                device.hardware.platform = chip.map(|chip| chip.platform);
            }
            Some(())
        });
    }

    fn read_frequencies(&mut self) {
        let devices = &mut self.dataset.devices;
        let columns = ["deviceId", "timestampNs", "freq"];
        self.database.read_table("AICORE_FREQ", columns, |[device_id, time, megahertz]| {
            let row =
                FrequencyRow { time: time.to_time()?, megahertz: megahertz.to_real()? as u32 };
            let device_id = device_id.to_integer();
            if let Some(device) =
                devices.iter_mut().find(|entry| Some(entry.device_id) == device_id)
            {
                device.frequencies.push(row);
            }
            Some(())
        });
        for device in devices {
            // The sample at the start of collection has the nominal frequency.
            let first_sample = device.frequencies.iter().min_by_key(|row| row.time);
            device.hardware.megahertz =
                first_sample.map(|row| row.megahertz).filter(|&mhz| mhz > 0);
            if device.frequencies.len() <= CONSTANT_FREQUENCY_SAMPLE_COUNT {
                device.frequencies.clear();
            }
        }
    }
}
